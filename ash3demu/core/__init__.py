"""The types that every package shares: eruption, weather, domain, case, plan and scenarios."""
