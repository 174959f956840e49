// Costs in words.

/** The currency of the models' prices, such as `USD`. It comes with the session, and is empty if none is named. */
export const prices = { currency: "" };

/**
 * A cost with its currency, if that is known. Costs are kept in millionths, and a small one never shows as 0.
 * @param {number} cost
 */
export function money(cost) {
  const { currency } = prices;
  const digits = { minimumFractionDigits: 2, maximumFractionDigits: cost >= 1 ? 2 : cost >= 0.01 ? 4 : 6 };
  return cost.toLocaleString(undefined, currency ? { ...digits, style: "currency", currency } : digits);
}

export const currencyNote = () =>
  `Costs are in ${prices.currency || "the currency of the models' prices, which is not named"}.`;
