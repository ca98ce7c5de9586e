"""Cases side by side: across experiments, or across the repetitions of one."""
