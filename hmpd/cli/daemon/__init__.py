"""Commands that run the daemon, and look after its settings, model and ledger."""
