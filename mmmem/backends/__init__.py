"""Every model that mmmem runs, behind protocols that hide its library from the other layers."""
