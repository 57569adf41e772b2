"""What the language-model baseline adds to a model: a playbook and a guardrail."""
