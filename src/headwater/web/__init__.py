"""The pages and the HTTP API: a thin front end over `service`, in a process of its own."""
