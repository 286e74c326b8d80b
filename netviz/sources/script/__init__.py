"""Recording a script that knows nothing of netviz."""
