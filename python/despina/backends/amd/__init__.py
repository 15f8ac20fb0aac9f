"""AMD's back end, for libraries that import it on any machine."""
