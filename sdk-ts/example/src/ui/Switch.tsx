interface Props<T extends string> {
  label: string;
  options: readonly T[];
  value: T;
  onChange: (value: T) => void;
  counts?: Partial<Record<T, number>>;
}

/** A row of buttons, of which one is pressed. */
export function Switch<T extends string>({ label, options, value, onChange, counts }: Props<T>) {
  return (
    <fieldset className="switch" aria-label={label}>
      {options.map((option) => (
        <button key={option} type="button" aria-pressed={option === value} onClick={() => onChange(option)}>
          {option}
          {counts?.[option] ? <span className="count">{counts[option]}</span> : null}
        </button>
      ))}
    </fieldset>
  );
}
