# Marks the project's folder. Clusters are named here too.
