"""Events, and the run's folder that holds them: the only link between running and scoring."""
