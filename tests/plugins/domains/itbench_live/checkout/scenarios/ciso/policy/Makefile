deploy_bundle inject_fault get get_status evaluate revert:
	@bash ../bundle.sh $@
