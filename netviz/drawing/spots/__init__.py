"""What a click on a panel may ask about. Only a page needs it, so no film pays for it."""
