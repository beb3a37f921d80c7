"""The stages of `collect`. Each runs some probes, and adds their facts to the Snapshot."""
