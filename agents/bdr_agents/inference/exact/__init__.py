"""The exact posterior for one chain, one undocumented edge and up to 32 components."""
