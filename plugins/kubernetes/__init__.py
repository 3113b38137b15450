"""What the domains on Kubernetes share: clusters, tools and the judgement of changes."""
