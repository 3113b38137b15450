# One small scenario behind the targets of ITBench's SRE checkout.

start-scenario:
	echo start $(SCENARIO_NUMBER) >> $(JOURNAL)
	kubectl create namespace shop --dry-run=client -o json | kubectl apply -f -
	kubectl -n shop create deployment cart --image=cart --replicas=0
	kubectl -n shop create configmap settings

stop-scenario:
	echo stop >> $(JOURNAL)
	kubectl -n shop delete deployment/cart configmap/settings --ignore-not-found

enable-agent-access:
	echo enable >> $(JOURNAL)

generate-agent-bundle:
	jq -n --rawfile kubeconfig $(or $(BUNDLED_KUBECONFIG),$(KUBECONFIG)) '{prometheus_url: env.ALERTS_URL, $$kubeconfig}'
