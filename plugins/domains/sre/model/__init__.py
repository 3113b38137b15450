"""One model turns an incident and the cluster's objects into all that can be seen of them."""
