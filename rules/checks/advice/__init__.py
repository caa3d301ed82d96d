"""What a comment may propose. Advice names one mend, and only if the analysis finds it safe."""
