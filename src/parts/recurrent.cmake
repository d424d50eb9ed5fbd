mlcore_sources(both layers rnn lstm gru recurrent recurrent_steps)
