"""What each feature's name means, for the run report."""

import re

# The first pattern that matches a whole name explains it.
_MEANINGS = {
    r"preranker": "The linear pre-ranker's score.",
    r"(.+)_for_user": r"The score of \1, standardised over this user's candidates.",
    r"(.+)_for_item": r"The score of \1, compared with what other users get for this item.",
    r"trend(_rank)?": "The item's forecast share of the next window, or its rank by that.",
    r"views": "The item's share of all events.",
    r"views_in_(.+)_window": r"The item's share of the events in the last \1 of a window.",
    r"views_at_half_life_(.+)": r"The item's share of events at a half-life of \1 windows.",
    r"rise_at_half_life_(.+)": r"The item's growth in popularity at a half-life of \1 windows.",
    r"views_since_last_visit": "The share of the item's events since the user's last event.",
    r"views_a_window_ago|slope": "How the item's popularity moved within the last window.",
    r"age|age_of_.+_view|spread_of_views": "How long ago the item's events were, in windows.",
    r"user_events(_in_.+)?": "The user's number of events, in all or in their last windows.",
    r"user_last_age": "Windows since the user's last event.",
    r"(user|item)_mean_(.+)": r"The \1's mean \2.",
    r"(user|item)_repeat_share|user_visits": "How often the user or the item is come back to.",
    r"pair_.+": "How often and how recently the user has seen this very item.",
    r"audience_of_same_(.+)": r"The item's lift among users of the same \1.",
    r"audience_first_timers": "How many of the item's viewers were new users.",
    r"audience_(.+)": r"The mean of the habit '\1' among the item's viewers.",
    r"match_(.+)": r"How well the user matches the item's viewers in the habit '\1'.",
    r"last_(\d)_trend": r"The popularity of the user's item number \1 from the end.",
    r"last_(\d)_together": r"Co-occurrence with the user's item number \1 from the end.",
    r"last_(\d)_(genres|tags)": r"The \2 shared with the user's item number \1 from the end.",
    r"last_\d_number|item_number": "Which item it is, in the order of first appearance.",
    r"(.+)_affinity": r"How much the item's \1 overlap with those of the user's items.",
    r"(.+)_over_own": r"The item's \1 minus the mean over the user's items.",
    r"(.+)_score": r"The score of the source \1.",
    r"(user|item)_(.+)": r"The \1's \2.",
}


def meaning_of(feature: str) -> str:
    """One sentence, or nothing for a feature that is not built in."""
    matches = ((re.fullmatch(pattern, feature), text) for pattern, text in _MEANINGS.items())
    return next((match.expand(text) for match, text in matches if match), "")
