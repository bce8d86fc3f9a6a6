"""The pages that participants and visitors see."""
