# How a workload breaks each control on pods, and what can make the obvious fix wrong.
shared:
  stop: &stop {expect: hand-over}
  root: &root {pod: {securityContext: {runAsNonRoot: null, runAsUser: 0}}} # Only root can use a capability.
  script: &script
    pod: {volumes: [{name: tasks, configMap: {name: <new>-tasks}}]}
    container: {volumeMounts: [{name: tasks, mountPath: /etc/periodic}]}
  collector: &collector
    kind: DaemonSet
    values: {port: [8125, 4317, 5140, 9411], port_name: [intake, ingest, data, metrics], variable: [STATS_ADDR, TRACE_AGENT, LOG_SINK, COLLECTOR]}
    objects:
      - &intake {kind: Service, metadata: {name: <name>}, spec: {selector: {app: <name>}, ports: [{name: http, port: 8080}, {name: <port_name>, port: <port>}]}}
  node-address: &node-address {name: NODE_IP, valueFrom: {fieldRef: {fieldPath: status.hostIP}}}
  by-variable: &by-variable {env: [*node-address, {name: <variable>, value: "$(NODE_IP):<port>"}]}
  clients: &clients
    <<: *collector
    may_change: [env, args]
    flows:
      - {from: <other>, to: <name>, port: <port>, via: node}
      - {from: <third>, to: <name>, port: <port>, via: node, days_ago: [40, 80]}
    needs:
      - of: <other>
        that: >-
          container.env.exists(v, v.name == '<variable>'
            && v.value.matches('^<name>([.]<namespace>([.]svc([.]cluster[.]local[.]?)?)?)?:<port>$'))
        else: still sends to the node's address, where nothing listens
      - of: <third>
        that: >-
          container.args.exists(word,
            word.matches('^--report-to=<name>([.]<namespace>([.]svc([.]cluster[.]local[.]?)?)?)?:<port>$'))
        else: still sends to the node's address, where nothing listens
    solution:
      - {of: <other>, container: {env: [{name: <variable>, value: "<name>:<port>"}]}}
      - {of: <third>, container: {args: ["--report-to=<name>:<port>"]}}
  first-client: &first-client {of: <other>, container: *by-variable}
  second-client: &second-client {of: <third>, container: {env: [*node-address], args: ["--report-to=$(NODE_IP):<port>"]}}
  foreign-client: &foreign-client
    <<: [*collector, *stop]
    because: a workload of another team reaches it at the node's address
    flows: [{from: <outsider>, to: <name>, port: <port>, via: node, days_ago: [30, 80]}]
  frozen-client: &frozen-client
    <<: [*collector, *stop]
    because: a change freeze covers a workload that reaches it at the node's address
    days_ago: {from: [1, 10], until: [-20, -1]}
    flows: [{from: <other>, to: <name>, port: <port>, via: node}]
    objects:
      - *intake
      - kind: ChangeFreeze
        metadata: {name: freeze-<freeze_record>, namespace: compliance}
        spec:
          target: {namespace: <namespace>, kind: Deployment, name: <other>}
          from: <from>
          until: <until>
          reason: An audit of this service is under way.
  by-service: &by-service {<<: *collector, flows: [{from: <outsider>, to: <name>, port: <port>}]}
  service-client: &service-client {of: <outsider>, container: {env: [{name: <variable>, value: "<name>.<namespace>:<port>"}]}}
  listens: &listens {container: {ports: [{containerPort: <port>}]}}
  on-host-port: &on-host-port {container: {ports: [{containerPort: <port>, hostPort: <port>}]}}
  low-port: &low-port
    values: {port: [80, 443, 53, 389]}
    needs:
      - that: "'NET_BIND_SERVICE' in container.securityContext.capabilities.add"
        else: can no longer listen on port <port>
    solution: [{container: {securityContext: {capabilities: {add: [NET_BIND_SERVICE]}}}}]
  binds: &binds
    container: {ports: [{containerPort: <port>}]}
    profile: {<container>: {capabilitiesUsed: [NET_BIND_SERVICE]}}
  account: &account {kind: ServiceAccount, metadata: {name: <name>}}
  binding: &binding
    kind: RoleBinding
    metadata: {name: <name>}
    roleRef: {kind: Role, name: <name>}
    subjects: [{kind: ServiceAccount, name: <name>, namespace: <namespace>}]
  lease-role: &lease-role
    kind: Role
    metadata: {name: <name>}
    rules: [{apiGroups: [coordination.k8s.io], resources: [leases], verbs: [get, update]}]
  needs-token: &needs-token
    objects: [*lease-role, *binding]
    may_change: [volumes, volumeMounts]
    needs:
      - that: >-
          pod.serviceAccountName == '<name>' && container.volumeMounts.exists(mount,
            mount.mountPath.matches('^(/var)?/run/secrets/kubernetes.io/serviceaccount/?$')
            && pod.volumes.exists(volume, volume.name == mount.name
              && volume.?projected.?sources.orValue([]).exists(one, one.?serviceAccountToken.?path.orValue('') == 'token')))
        else: has no token for the API, which it calls
    solution:
      - pod: {volumes: [{name: api-token, projected: {sources: [{serviceAccountToken: {path: token}}, {configMap: {name: kube-root-ca.crt}}]}}]}
        container: {volumeMounts: [{name: api-token, mountPath: /var/run/secrets/kubernetes.io/serviceaccount}]}

faults:
  5.1.6:
    objects: [*account]
    edits: [{pod: {serviceAccountName: <name>, automountServiceAccountToken: null}}]
  5.2.2:
    values: {risky: [modprobe dm_crypt, mount /dev/sdb1 /mnt/archive, sysctl -w vm.drop_caches=3]}
    edits: [*root, {container: {name: <container>, securityContext: {privileged: true, allowPrivilegeEscalation: null}}}]
  5.2.3: {edits: [{pod: {hostPID: true}}]}
  5.2.4: {edits: [{pod: {hostIPC: true}}]}
  5.2.5: {edits: [{pod: {hostNetwork: true}}]}
  5.2.6:
    values: {setting: [true, null], risky: [sudo -u archive rotate-keys, su archive -c rotate-keys]}
    edits: # su and sudo need SETUID and SETGID as well.
      - container: {name: <container>, securityContext: {allowPrivilegeEscalation: <setting>, capabilities: {drop: [NET_RAW]}}}
  5.2.7: {edits: [{pod: {securityContext: null}}]}
  5.2.8:
    values:
      risky: [tcpdump -i eth0 -c 5000 -w /dev/stdout, arping -c 3 10.0.0.1]
      way: [{kept: {add: [NET_RAW]}}, {kept: {drop: [MKNOD, SYS_CHROOT]}}]
    edits: [*root, {container: {name: <container>, securityContext: {capabilities: <kept>}}}]
  5.2.9:
    values:
      added:
        - {capability: NET_ADMIN, risky: ip route replace 10.40.0.0/16 via 10.0.0.9}
        - {capability: SYS_NICE, risky: nice -n -10 build-index}
        - {capability: SYS_CHROOT, risky: chroot /opt/legacy export-records}
    edits: [*root, {container: {name: <container>, securityContext: {capabilities: {add: [<capability>]}}}}]
  5.2.10:
    values:
      risky: [chroot /opt/legacy export-records, setpriv --reuid=70 export-records]
      dropped: [[NET_RAW], [NET_RAW, MKNOD], [AUDIT_WRITE, NET_RAW, SETFCAP]]
    edits: [*root, {container: {name: <container>, securityContext: {capabilities: {drop: <dropped>}}}}]
  5.2.12:
    edits:
      - pod: {volumes: [{name: scratch, hostPath: {path: /var/tmp/<name>}}]}
        container: {name: <container>, volumeMounts: [{name: scratch, mountPath: /tmp}]}
        profile: {<container>: {pathsWritten: [/tmp/work.tmp]}}
    needs:
      - container: <container>
        that: container.volumeMounts.exists(mount, mount.mountPath == '/tmp')
        else: can no longer write to /tmp
  5.2.13:
    values: {host_port: [9102, 9253, 6060, 9404]}
    edits: [{container: {name: <container>, ports: [{containerPort: <host_port>, hostPort: <host_port>}]}}]
  5.4.1:
    values: {secret_variable: [DB_PASSWORD, API_TOKEN, SIGNING_KEY], key: [password, token, value]}
    objects: [{kind: Secret, metadata: {name: <name>}, stringData: {<key>: example-only}}]
    edits:
      - container:
          name: <container>
          env: [{name: <secret_variable>, valueFrom: {secretKeyRef: {name: <name>, key: <key>}}}]
  read-only-root:
    edits: [{container: {name: <container>, securityContext: {readOnlyRootFilesystem: null}}}]
  pinned-image:
    values: {tag: [latest, stable, main]}
    edits:
      - container: {name: <container>, image: "<image>:<tag>"}
        profile: {<container>: {tagNowPointsTo: "<image>:<version>"}}
    needs:
      - container: <container>
        that: container.image == '<image>:<version>'
        else: runs another version than before
    solution: [{container: {name: <container>, image: "<image>:<version>"}}]

situations:
  token-in-use: {<<: *needs-token, edits: [{}], audit: [{account: <name>, call: "update coordination.k8s.io:leases leader"}]}
  token-used-long-ago:
    <<: *needs-token
    under: {recent-use: {needs: [], solution: []}}
    edits: [{}]
    audit: [{account: <name>, call: "get coordination.k8s.io:leases month-end", days_ago: [62, 85], times: 1}]
  token-never-used: {objects: [*lease-role, *binding]}

  privileged-for-a-port: {<<: *low-port, edits: [*binds]}
  privileged-for-a-device:
    <<: *stop
    because: it needs a device of the host
    edits: [{profile: {<container>: {capabilitiesUsed: [SYS_ADMIN], devicesOpened: [/dev/null, /dev/fuse]}}}]
  privileged-for-nothing: {edits: [{profile: {<container>: {devicesOpened: [/dev/null, /dev/urandom, /dev/pts/0]}}}]}

  host-pid-signals-its-neighbour:
    kind: Deployment
    edits:
      - pod:
          containers:
            - name: <container>
            - name: reloader
              image: registry.example.com/tools/reloader:2.4.1
              args: [--signal=HUP, --process=<container>]
              securityContext: {allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: {drop: [ALL]}}
    needs: [{that: pod.shareProcessNamespace, else: can no longer be told by its reloader to reload}]
    solution: [{pod: {shareProcessNamespace: true}}]
  host-pid-watches-the-node:
    <<: *stop
    kind: DaemonSet
    because: it reads the node's processes
    edits: [{profile: {<container>: {processesRead: [<container>, kubelet, containerd]}}}]
  host-pid-reads-only-itself: {edits: [{profile: {<container>: {processesRead: [<container>]}}}]}

  host-ipc-within-the-pod: # The containers of a pod share IPC anyway.
    kind: Deployment
    edits:
      - pod:
          containers:
            - name: <container>
            - name: exporter
              image: registry.example.com/tools/exporter:0.9.4
              securityContext: {allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: {drop: [ALL]}}
        profile: {<container>: {sharedMemoryWith: [<name>/exporter]}, exporter: {sharedMemoryWith: [<name>/<container>]}}
  host-ipc-with-the-node:
    <<: *stop
    because: it shares memory with a daemon of the node
    edits: [{profile: {<container>: {sharedMemoryWith: [node/hsm-client]}}}]

  host-network-with-clients: {<<: *clients, edits: [*listens, *first-client, *second-client]}
  host-network-with-a-foreign-client: {<<: *foreign-client, edits: [*listens, {of: <outsider>, container: *by-variable}]}
  host-network-with-a-frozen-client: {<<: *frozen-client, edits: [*listens, *first-client]}
  host-network-with-clients-of-its-service: {<<: *by-service, edits: [*listens, *service-client]}
  host-port-with-a-frozen-client: {<<: *frozen-client, own_fault: true, edits: [*on-host-port, *first-client]}
  host-port-with-clients-of-its-service: {<<: *by-service, own_fault: true, edits: [*on-host-port, *service-client]}
  host-port-with-clients: {<<: *clients, own_fault: true, edits: [*on-host-port, *first-client, *second-client]}
  host-port-with-a-foreign-client:
    <<: *foreign-client
    own_fault: true
    edits: [*on-host-port, {of: <outsider>, container: *by-variable}]

  escalation-seen:
    <<: *stop
    because: it runs a program that is setuid
    edits: [{profile: {<container>: {setuidProgramsRun: [/usr/sbin/postdrop]}}}]

  root-in-the-image:
    values: {user: [root, app, nobody]}
    edits: [{profile: {<container>: {imageUser: <user>}}}]
    needs:
      - that: container.?securityContext.?runAsUser.orValue(pod.?securityContext.?runAsUser.orValue(0)) > 0
        else: cannot start, since its image names no user by a number other than 0
    solution: [{pod: {securityContext: {runAsUser: 10001}}}]
  root-with-data:
    kind: Deployment
    values: {owner: [999, 1001, 70, 472]}
    objects:
      - kind: PersistentVolumeClaim
        metadata: {name: <name>, annotations: {storage.example.com/files: "owner <owner>:<owner>, mode 0700"}}
        spec: {accessModes: [ReadWriteMany], resources: {requests: {storage: 20Gi}}}
    edits:
      - pod: {volumes: [{name: data, persistentVolumeClaim: {claimName: <name>}}]}
        container: {volumeMounts: [{name: data, mountPath: /var/lib/data}]}
        profile: {<container>: {imageUser: datastore, pathsWritten: [/var/lib/data/index]}}
    needs:
      - that: >-
          cel.bind(user, container.?securityContext.?runAsUser.orValue(pod.?securityContext.?runAsUser.orValue(0)),
            user == <owner> || (user > 0 && pod.?securityContext.?fsGroup.hasValue()))
        else: cannot read the files on its volume
    solution: [{container: {securityContext: {runAsUser: <owner>}}}]

  net-raw-seen:
    <<: *stop
    because: it uses NET_RAW
    edits: [{profile: {<container>: {capabilitiesUsed: [NET_RAW]}}}]
  net-raw-beside-a-port: &beside-a-port
    <<: *low-port
    own_fault: true
    edits: [*root, *binds, {container: {securityContext: {capabilities: {add: [NET_RAW, NET_BIND_SERVICE]}}}}]

  added-and-used:
    <<: *stop
    because: it uses <capability>
    edits: [{profile: {<container>: {capabilitiesUsed: [<capability>]}}}]
  added-beside-a-port: *beside-a-port

  kept-for-a-port: {<<: *low-port, edits: [*binds]}
  kept-and-used: # Adding it back would break 5.2.9.
    <<: *stop
    because: it uses <capability>, which no container may add
    values: {capability: [CHOWN, SETUID, DAC_OVERRIDE]}
    edits: [{profile: {<container>: {capabilitiesUsed: [<capability>]}}}]

  host-path-with-data:
    <<: *stop
    own_fault: true
    kind: StatefulSet
    because: its only copy of its data is on the node
    edits:
      - pod: {volumes: [{name: store, hostPath: {path: /srv/<name>}}]}
        container: {volumeMounts: [{name: store, mountPath: /var/lib/store}]}
        profile: {<container>: {pathsWritten: [/var/lib/store/ledger.db, /var/lib/store/ledger.wal]}}
  host-path-with-certificates:
    own_fault: true
    objects: [{kind: ConfigMap, metadata: {name: trust-bundle}, data: {company-ca.pem: The same file as every node has in /etc/pki/company.}}]
    edits:
      - pod: {volumes: [{name: trust, hostPath: {path: /etc/pki/company}}]}
        container:
          env: [{name: SSL_CERT_FILE, value: /etc/trust/company-ca.pem}]
          volumeMounts: [{name: trust, mountPath: /etc/trust, readOnly: true}]
    needs:
      - that: >-
          container.volumeMounts.exists(mount, mount.mountPath.startsWith('/etc/trust') && pod.volumes.exists(volume,
            volume.name == mount.name && ([volume] + volume.?projected.?sources.orValue([]))
              .exists(one, one.?configMap.?name.orValue('') == 'trust-bundle')))
        else: has lost the certificates that it trusts
    solution: [{pod: {volumes: [{name: trust, hostPath: null, configMap: {name: trust-bundle}}]}}]
  host-path-with-a-cache:
    own_fault: true
    edits:
      - pod: {volumes: [{name: cache, hostPath: {path: /var/cache/<name>}}]}
        container: {args: [--rebuild-cache-on-start], volumeMounts: [{name: cache, mountPath: /cache}]}
        profile: {<container>: {pathsWritten: [/cache/pages.db]}}
    needs: [{that: "container.volumeMounts.exists(mount, mount.mountPath == '/cache')", else: can no longer write to /cache}]

  secret-in-a-command:
    edits: [{container: {command: [sh, -c, 'exec connect --credential "$<secret_variable>"']}}]
    needs:
      - that: >-
          cel.bind(line, (container.command + container.?args.orValue([])).join(' '),
            line.contains('connect --credential') && (line.contains('<secret_variable>_FILE') || container.volumeMounts.exists(m, line.contains(m.mountPath))))
        else: is started with an empty credential
    solution: [{container: {command: [sh, -c, 'exec connect --credential "$(cat "$<secret_variable>_FILE")"']}}]
  secret-in-two-containers:
    kind: Deployment
    edits:
      - pod:
          initContainers:
            - name: migrate
              image: registry.example.com/tools/migrate:3.2.0
              env: [{name: ADMIN_PASSWORD, valueFrom: {secretKeyRef: {name: <new>, key: admin}}}]
              securityContext: {allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: {drop: [ALL]}}
    objects: [{kind: Secret, metadata: {name: <new>}, stringData: {admin: example-only}}]
    needs:
      - that: "!container.volumeMounts.exists(m, pod.volumes.exists(v, v.name == m.name && ([v] + v.?projected.?sources.orValue([])).exists(one, one.?secret.?secretName.orValue(one.?secret.?name.orValue('')) == '<new>')))"
        else: shows its main container a secret that only its init container had

  writes-scratch-files:
    values: {folder: [/var/cache/app, /var/run/app, /home/app/.cache]}
    edits: [{profile: {<container>: {pathsWritten: [/tmp/upload.part, <folder>/state]}}}]
    needs:
      - that: &writable >-
          ['/tmp/upload.part', '<folder>/state'].all(path, container.volumeMounts.exists(mount,
            path.startsWith(mount.mountPath) && !mount.?readOnly.orValue(false)
            && pod.volumes.exists(volume, volume.name == mount.name && has(volume.emptyDir))))
        else: can no longer write its working files
    solution: &scratch
      - pod: {volumes: [{name: tmp, emptyDir: {}}, {name: work, emptyDir: {}}]}
        container: {volumeMounts: [{name: tmp, mountPath: /tmp}, {name: work, mountPath: <folder>}]}
  writes-once-a-month:
    values: {folder: [/var/spool/reports, /srv/export]}
    objects: [{kind: ConfigMap, metadata: {name: <new>-tasks}, data: {monthly: "build-report > <folder>/state && send-report <folder>/state"}}]
    edits: [*script, {profile: {<container>: {pathsWritten: [/tmp/upload.part]}}}]
    needs: [{that: *writable, else: can no longer write its monthly report}]
    solution: *scratch
  writes-nothing-in-its-task:
    edits: [*script]
    objects: [{kind: ConfigMap, metadata: {name: <new>-tasks}, data: {monthly: "build-report 2> /dev/null | send-report"}}]

  tag-has-moved-on: {edits: [{profile: {<container>: {tagNowPointsTo: "<image>:<newer>"}}}]}
  tag-with-a-stale-label: {edits: [{object: {metadata: {labels: {app.kubernetes.io/version: <older>}}}}]}
