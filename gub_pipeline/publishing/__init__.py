"""What is published: the ledger of versions, the gate, and the log that is served."""
