"""How sure an estimate is: sampling error, unseen mass, paired differences, betting bounds and bands."""
