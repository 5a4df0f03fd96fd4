"""The cloud model: made by transfer learning, or brought by the user."""
