"""What helps a geneticist to choose among the calls: lists of known genes and CNVs, a priority, and verdicts."""
