"""Where tasks are carried out: on this machine's threads, or on a cluster."""
