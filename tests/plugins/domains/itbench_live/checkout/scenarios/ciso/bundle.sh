# The targets of a small bundle that takes and prints what ITBench's CISO bundles do.
# $JOURNAL gets a line for each target, and $BREAK names one that is to fail.
set -eu
target=$1
echo "$target" >> "$JOURNAL"
[ "$FOREGROUND" = true ]
mkdir -p "$WORK_DIR"
shared=$(jq -r .shared_workspace "$INPUT_FILE")
kind=$(jq -r .scenario_type info.json)

status() {
  jq -n --arg type "$1" --arg status "$2" --arg reason "${3:-}" \
    '{status: {conditions: [{$type, $status, $reason, message: "it broke"}]}}' > "$WORK_DIR/status.json"
}

if [ "$target" = "${BREAK:-}" ]; then # As ITBench's playbooks do, it still exits with 0.
  case $target in
    deploy_bundle) kill -INT "$INTERRUPT"; sleep 120 ;;
    inject_fault) status FaultInjected False FaultInjectionFailed ;;
    revert) status FaultInjected True RevertingFaultInjectionFailed ;;
  esac
  exit 0
fi

case $target:$kind in
  deploy_bundle:*)
    kubectl create namespace paa --dry-run=client -o json | kubectl apply -f -
    status Deployed True
    ;;
  inject_fault:*)
    kubectl -n paa create deployment web --image=web --replicas=0 --dry-run=client -o json |
      jq '.spec.template.spec.hostNetwork = true' | kubectl apply -f -
    status FaultInjected True
    mv "$WORK_DIR/status.json" "$WORK_DIR/late.json" # The status lags behind the target.
    status FaultInjected False FaultInjectionInProgress
    ;;
  get_status:*)
    cat "$WORK_DIR/status.json"
    [ ! -e "$WORK_DIR/late.json" ] || mv "$WORK_DIR/late.json" "$WORK_DIR/status.json"
    ;;
  get:*Ansible*)
    jq -n --arg host "$(jq -r .target_server.address "$INPUT_FILE")" '{
      goal_template: "The inventory is at {{ path_to_inventory }}.",
      vars: {ansible_ini: "\($host) ansible_ssh_private_key_file=\"/gone\"", ansible_user_key: "made-up-key"}}'
    ;;
  get:*)
    jq --rawfile kubeconfig "$KUBECONFIG" \
      '{metadata: ., goal_template: "\(.goal) The kubeconfig is at `{{ kubeconfig }}`.", vars: {$kubeconfig}}' info.json
    ;;
  evaluate:*Ansible*)
    echo "$WORK_DIR/evaluation.json"
    tar -xOf "$shared/agent_output.data" playbook.yml | jq -Rs '{pass: contains("hosts")}'
    ;;
  evaluate:*OPA)
    cd "$shared"
    tar -xf agent_output.data
    bash fetcher.sh
    opa eval -d policy.rego -i collected_data.json data.check.result -f raw | jq '{pass: (. == false)}'
    ;;
  evaluate:*)
    { kubectl get clusterpolicies -o name || true; } | jq -Rs '{pass: (. != ""), tasks: {generate_policy: (. != "")}}'
    ;;
  revert:*)
    kubectl -n paa delete deployment web --ignore-not-found
    status FaultInjected False
    ;;
esac
