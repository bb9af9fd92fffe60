"""What a timeline shows, and the ways from one event to another. The cost follows the screen."""
