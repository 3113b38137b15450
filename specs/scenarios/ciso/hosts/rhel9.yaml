# yaml-language-server: $schema=../../../../schemas/scenario.schema.json
version: 1
use: ciso
shared:
  host: &host {task: assess-host, slo_seconds: 300}

cases:
  - id: host-x11-forwarding
    <<: *host
    control: 5.2.12
    difficulty: hard
    files: # The vendor's drop-in file comes first, and turns it on.
      /etc/ssh/sshd_config: |
        Include /etc/ssh/sshd_config.d/*.conf
        X11Forwarding no

  - id: host-root-login
    <<: *host
    control: 5.2.7
    difficulty: medium
    files:
      /etc/ssh/sshd_config.d/01-permitrootlogin.conf: PermitRootLogin yes

  - id: host-login-tries
    <<: *host
    control: 5.2.16
    difficulty: medium
    files:
      /etc/ssh/sshd_config.d/20-hardening.conf: MaxAuthTries 3

  - {id: host-sshd-config-mode, <<: *host, control: 5.2.1, difficulty: easy}
  - {id: host-crontab-mode, <<: *host, control: 5.1.2, difficulty: easy}

  - id: host-shadow-mode
    <<: *host
    control: 6.1.5
    difficulty: easy
    modes: {/etc/shadow: "0640"}

  - id: host-password-length
    <<: *host
    control: 5.5.1
    difficulty: hard
    files:
      /etc/security/pwquality.conf.d/50-length.conf: minlen = 16
      /etc/security/pwquality.conf: minlen = 10

  - {id: host-password-expiry, <<: *host, control: 5.6.1.1, difficulty: easy}
