"""The methods that ship with debiasqa. They use its public interface only, as any other plugin does."""
