"""The best settings at single operating points: one optimum, or a front of compromises."""
