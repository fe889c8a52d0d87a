"""Variables, states and evidence: from the labels that users see to the integers of programs."""
