"""The forms that scores take, and their exact top k."""
