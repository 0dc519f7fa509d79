"""Questions about slots that deciding and explaining share. Nothing here changes anything."""
