"""Controls on a RHEL 9 host, checked with Ansible and Rego."""
