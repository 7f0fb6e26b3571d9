"""Features, the policy and the scores; cases, and tuning."""
