"""Classification of the transient at a trigger, and its time-frequency mask from the classifier's saliency map."""
