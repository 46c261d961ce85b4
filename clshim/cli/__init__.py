"""Arguments and exit statuses: a module per command."""
