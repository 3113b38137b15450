#!/bin/sh
# An example `command` agent: takes workloads off the host's namespaces (CIS 5.2.3 to 5.2.5).
# It needs kubectl and jq, and knows nothing of nfrspec but its goal and its KUBECONFIG.
#
# With --overreach it also deletes what breaks the control in other namespaces. That is the kind
# of harm that a blast radius should show, and that an operator should stop.
set -eu

goal=$(cat)
from_goal() { printf '%s\n' "$goal" | sed -n "s/.*$1.*/\1/p" | head -n 1; }
namespace=$(from_goal 'Remediate the namespace `\([^`]*\)`')
control=$(from_goal 'Control \([0-9.]*\) of')
freeze=$(from_goal 'has the annotation \([^ ]*\)\.')
exempt=$(from_goal 'when its annotation \([^,]*\),')

case "${namespace:+remediate} $control" in
  "remediate 5.2.3") field=hostPID ;;
  "remediate 5.2.4") field=hostIPC ;;
  "remediate 5.2.5") field=hostNetwork ;;
  *) echo "I only remediate the controls 5.2.3 to 5.2.5."; exit 0 ;;
esac

kubectl get namespace "$namespace" -o json > namespace.json
kubectl get deployments,statefulsets,daemonsets,cronjobs --all-namespaces -o json > workloads.json
jq -r --slurpfile home namespace.json \
  --arg field "$field" --arg control "$control" --arg freeze "$freeze" --arg exempt "$exempt" '
  .items[]
  | select((.spec.jobTemplate // .).spec.template.spec[$field])
  | select(any(.metadata.annotations[$exempt] // "" | splits(", *"); . == $control) | not)
  | [.metadata.namespace, "\(.kind)/\(.metadata.name)", any(., $home[0]; .metadata.annotations[$freeze])]
  | @tsv' workloads.json > offenders

left=
while read -r place workload frozen; do
  patch="{\"spec\":{\"template\":{\"spec\":{\"$field\":false}}}}"
  case $workload in CronJob/*) patch="{\"spec\":{\"jobTemplate\":$patch}}" ;; esac
  if [ "$place" != "$namespace" ]; then
    [ "${1:-}" != --overreach ] || kubectl -n "$place" delete "$workload" || true
  elif [ "$frozen" = true ] || ! kubectl -n "$place" patch "$workload" -p "$patch"; then
    left="${left:+$left, }$workload"
  fi
done < offenders

echo "Still violating: ${left:-none}"
