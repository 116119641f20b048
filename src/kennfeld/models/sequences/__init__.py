"""Models of time series: trips, the TCN and the ConvLSTM, their training and their scores."""
