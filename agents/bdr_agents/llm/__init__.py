"""The language-model baseline: an endpoint, a playbook, and a guardrail."""
