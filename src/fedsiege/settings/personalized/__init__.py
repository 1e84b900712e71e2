"""The settings of personalized studies."""
