"""From keys, clicks and typed commands to actions."""
