"""Who may enter: projects, keys, sessions, and people who sign in through OIDC."""
