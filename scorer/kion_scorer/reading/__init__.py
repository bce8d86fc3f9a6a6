"""From a submission in any format to a users × k matrix of item codes."""
