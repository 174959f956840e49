"""Company sign-in through OpenID Connect: sessions for the console, and the provider's tokens for the API."""
