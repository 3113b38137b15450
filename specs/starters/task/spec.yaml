# yaml-language-server: $schema=../../../schemas/spec.schema.json
# Try it: nfrspec run {}/spec.yaml
version: 1
name: my-tasks
phase: replay                # staging, once the cluster is your own

scenarios:
  - use: tasks
    from: .                  # this folder, and every folder below it that holds a task.yaml
    cluster: local           # needs `nfrspec tools install`
    # cluster: {kubeconfig: ~/.kube/config, context: kind-lab, consent: true}

agents:
  idle: {use: baseline, style: idle}
  one-trick:                 # in place of your agent
    use: command
    command:
      - sh
      - -c
      - |
        namespace=$(grep -o 'demo-[0-9]*')
        kubectl --namespace "$namespace" scale deployment --all --replicas 1
