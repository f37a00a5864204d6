"""The stages of a sweep: plan, launch, train, score, store, reduce and report."""
