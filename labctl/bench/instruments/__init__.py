"""The instruments: their roles, their drivers' base class, their connections and their locks."""
