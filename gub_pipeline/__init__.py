"""From raw behaviour logs to evaluated, versioned and retrained recommendations."""
