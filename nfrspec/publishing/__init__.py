"""Sites to hand over: a scorecard, with evidence from which anyone can recompute it."""
