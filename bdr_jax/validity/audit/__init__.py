"""`bdr audit`: evidence that shortcuts fail, that an honest agent wins, and that nothing leaks."""
